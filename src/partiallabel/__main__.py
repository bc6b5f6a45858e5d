from partiallabel.cli import main

main()
