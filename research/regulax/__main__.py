from regulax.cli.main import main

main()
