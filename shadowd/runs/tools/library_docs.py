"""`library_docs`: passages from a library's documentation, chosen by Context7."""

from pydantic import Field

from shadowd.masking.text import mask
from shadowd.runs.tools.remote import CONTEXT7
from shadowd.runs.tools.tool import Arguments, Scope, Tool


class LibraryDocs(Arguments):
    library_id: str = Field(min_length=1, max_length=200, description="Like /vercel/next.js")
    query: str = Field(min_length=1, max_length=400)


async def _run(arguments: LibraryDocs, scope: Scope) -> str:
    return await CONTEXT7.fetch(
        scope.services.context7_url.rstrip("/") + "/context",
        query={
            "libraryId": mask(arguments.library_id),
            "query": mask(arguments.query),
            "type": "txt",
        },
    )


TOOL = Tool("library_docs", "Look something up in a library's documentation.", LibraryDocs, _run)
