from cook.cli import main

main()
