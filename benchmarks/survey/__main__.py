from benchmarks.survey.timing import main

if __name__ == "__main__":
    main()
