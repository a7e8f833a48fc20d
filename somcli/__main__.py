from somcli.cli.main import main

main()
