from shadowd.cli.main import main

main()
