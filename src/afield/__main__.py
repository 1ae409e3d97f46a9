from afield.cli import main

main()
