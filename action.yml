name: clustergate
description: Check Kubernetes manifests with the admission webhook's rules, as updates of the base of the pull request or push
branding: {icon: check-circle, color: blue}

inputs:
  paths:
    description: Files and directories to check, one per line. Defaults to the whole checkout unless render is set.
  render:
    description: Shell commands whose output is checked, one per line. They also run at the base revision.
  crds:
    description: Files, directories and URLs with CustomResourceDefinitions, one per line.
  exclude:
    description: Paths to exclude, as .gitignore patterns, one per line.
  config:
    description: The path of the configuration file. Defaults to .clustergate.yaml.
  fail-on:
    description: The lowest severity that fails the step, deny or warn.
  fetch:
    description: Whether to download the charts, remote kustomize resources and CRDs that the manifests refer to, true or false.
    default: "true"
  base:
    description: The revision to compare with. Defaults to the base of the pull request or the merge queue, or the commit before the push.

runs:
  using: composite
  steps:
    # Inputs are passed only as environment variables, which prevents shell injection.
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action"
      env:
        # github.action_repository is empty when the action is referenced by a local path.
        ACTION_REPOSITORY: ${{ github.action_repository || github.repository }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        PUSH_BEFORE: ${{ github.event.before }}
        PUSH_AFTER: ${{ github.event.after }}
        PUSH_REF: ${{ github.ref }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        INPUT_BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_CRDS: ${{ inputs.crds }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_FETCH: ${{ inputs.fetch }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_RENDER: ${{ inputs.render }}
