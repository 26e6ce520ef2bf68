from kaldi_qlm.cli import main

main()
