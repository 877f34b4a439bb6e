from ef_cli import main

main()
