from mnemolog.cli import main

main()
