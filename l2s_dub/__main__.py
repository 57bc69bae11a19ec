from l2s_dub.cli import main

if __name__ == "__main__":
    main()
