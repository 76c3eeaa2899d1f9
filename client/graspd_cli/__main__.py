from graspd_cli.main import main

main()
