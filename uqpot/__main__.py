from uqpot.cli import main

main()
