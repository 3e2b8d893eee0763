- id: clustergate
  name: clustergate
  description: Check manifests with the admission webhook's rules, as updates of what was there before
  # The flag is not among the args, which a user's own would replace.
  entry: clustergate check --hook
  language: rust
  # Besides manifests, these are the inputs of charts and kustomizations.
  files: '\.(ya?ml|json|tpl|tgz|env)$|(^|/)(Kustomization|Chart\.lock|requirements\.lock)$'
  # A commit may do nothing but delete a cluster, and pre-commit names no deleted file.
  always_run: true
  # One run uses every core already.
  require_serial: true
