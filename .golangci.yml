version: "2"

run:
  build-tags: [external]

linters:
  default: standard
  enable:
    - containedctx
    - copyloopvar
    - errorlint
    - forcetypeassert
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*os.File).Close # deferred only on files that were read
        - (io.ReadCloser).Close
        - os.RemoveAll # deferred on temporary directories
        - fmt.Fprintf
        - fmt.Fprintln
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: empty-block
        - name: error-strings
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: unused-parameter
        - name: var-naming
  exclusions:
    rules:
      - path: _test\.go
        linters: [errcheck]
        source: "defer .*Close\\(\\)"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [example.com/seqstream]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
