"""One run of a model Shadow: prompt, loop, report tool and evidence."""
