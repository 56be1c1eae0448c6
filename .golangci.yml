version: "2"

run:
  build-tags: [e2e, bench, live]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - forbidigo
    - ginkgolinter
    - gocheckcompilerdirectives
    - gocritic
    - gocyclo
    - intrange
    - loggercheck
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # Imports run one way: cmd -> controllers, webhooks -> internal, providers -> api.
    # A prefix that ends in a slash matches only the packages below it.
    depguard:
      rules:
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          allow: [github.com/nebula/nebula/api]
          deny:
            - pkg: github.com/nebula/nebula
              desc: the API imports nothing of ours
        layers:
          files: ["!${base-path}/cmd/**", "!${base-path}/tests/**", "!$test"]
          deny:
            - pkg: github.com/nebula/nebula/controllers
              desc: only cmd imports a controller; controllers meet through API objects
            - pkg: github.com/nebula/nebula/webhooks
              desc: only cmd imports a webhook
            - pkg: github.com/nebula/nebula/tests
              desc: only tests import test helpers
        concrete-providers:
          files: ["!${base-path}/cmd/**", "!${base-path}/providers/aws/groups/**", "!${base-path}/tests/**", "!$test"]
          deny:
            - pkg: github.com/nebula/nebula/providers/
              desc: only cmd imports a concrete provider; use the interfaces in package providers
        aws-sdk:
          files: ["!${base-path}/providers/aws/**", "!${base-path}/tests/**"]
          deny:
            - pkg: github.com/aws/
              desc: only providers/aws imports the AWS SDK
        modal-sdk:
          files: ["!${base-path}/providers/modal/**", "!${base-path}/tests/**"]
          deny:
            - pkg: github.com/modal-labs/
              desc: only providers/modal imports the Modal SDK
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.(T|B|F|TB)\.Skip
          msg: a skipped test proves nothing; fail, and say what is missing
    gocyclo:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [github.com/onsi/gomega, github.com/onsi/gomega/gstruct]
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming

  exclusions:
    presets: [std-error-handling]
    rules:
      # A helper's parameter documents the test even while every caller passes the same value.
      - path: _test\.go$
        linters: [unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nebula/nebula]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
