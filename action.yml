name: mlcheck
description: Fail a pull request that would break an ONNX model or an ML-Agents agent in a Unity project.
branding:
  icon: check-circle
  color: green

inputs:
  project:
    description: The Unity project, or a folder above it.
    default: .
  targets:
    description: Releases to check against instead of the project's own, separated by spaces.
    default: ""
  fail-on:
    description: broken or risky. The default is what mlcheck.toml says, or else broken.
    default: ""
  sarif-file:
    description: Also write the findings to this file, for code scanning.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install mlcheck
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        SCRIPTS: ${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/mlcheck"
        "$RUNNER_TEMP/mlcheck/$SCRIPTS/python" -m pip install --quiet "$GITHUB_ACTION_PATH"

    - name: Check the project
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
        TARGETS: ${{ inputs.targets }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF_FILE: ${{ inputs.sarif-file }}
        SCRIPTS: ${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}
      run: |
        command=("$RUNNER_TEMP/mlcheck/$SCRIPTS/mlcheck" check)
        read -ra names <<< "${TARGETS//$'\n'/ }"
        for target in "${names[@]}"; do command+=(--target "$target"); done
        if [ -n "$FAIL_ON" ]; then command+=(--fail-on "$FAIL_ON"); fi
        if [ -n "$SARIF_FILE" ]; then
          # The run below reports the same findings, and sets the exit code.
          "${command[@]}" --format sarif -- "$PROJECT" > "$SARIF_FILE" 2> /dev/null || true
        fi
        "${command[@]}" --format github -- "$PROJECT"
