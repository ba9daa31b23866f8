on: push
jobs:
  image:
    runs-on: ubuntu-latest
    outputs:
      word: ${{ steps.read.outputs.word }}
    steps:
      - uses: actions/checkout@v4
      - id: read
        run: echo "word=$(cat word)" >>"$GITHUB_OUTPUT"
      - run: use-socket act
      - uses: ./greet
  test:
    needs: image
    runs-on: ubuntu-latest
    container: runner
    strategy:
      matrix:
        shard: [1, 2]
    services:
      db:
        image: app
        env:
          SAY: db ${{ matrix.shard }}
        ports: [80]
        options: --health-cmd "wget -qO- localhost" --health-interval 1s
      cache:
        image: app
        env:
          SAY: cache ${{ matrix.shard }}
        options: --health-cmd "wget -qO- localhost" --health-interval 1s
    steps:
      - run: 'echo "saw: ${{ needs.image.outputs.word }}, $(wget -qO- db), $(wget -qO- cache)"'
