default:
  image: runner

build:
  stage: build
  script:
    - use-socket gitlab
    - cp word artifact
  artifacts:
    paths: [artifact]

test:
  stage: test
  parallel: 2
  services:
    - {name: app, alias: db, variables: {SAY: db $CI_NODE_INDEX}}
    - {name: app, alias: cache, variables: {SAY: cache $CI_NODE_INDEX}}
  script:
    - 'echo "saw: $(cat artifact), $(wget -qO- db), $(wget -qO- cache)"'
