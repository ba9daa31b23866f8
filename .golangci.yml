version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - lll
    - makezero
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A client that has gone away cannot be told that a write failed.
        - (net/http.ResponseWriter).Write
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005 wants errors in lower case, but clients match the engine's wording: "No such container".
      checks: [all, -ST1005, -QF1008]
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: superfluous-else
        - name: time-naming
        - name: unexported-return
        - name: unreachable-code
        - name: unused-parameter
        - name: var-declaration
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofumpt
    - gci
  settings:
    gci:
      sections: [standard, default, prefix(github.com/shoal-cluster/shoal)]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
