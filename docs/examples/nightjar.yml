# Measures native recipes for Nightjar. Commit it as .github/workflows/nightjar.yml,
# and set runner.actions.workflow to nightjar.yml.
name: Nightjar
# Nightjar finds a run by this title.
run-name: ${{ inputs.name }}

on:
  workflow_dispatch:
    inputs:
      name:
        description: The run's unique name
        type: string
        required: true
      nightjar-job:
        description: The launches to measure, as JSON
        type: string
        required: true

permissions:
  contents: read

jobs:
  measure:
    # Add the labels of a machine that has the GPUs, and nightjar on its PATH.
    runs-on: [self-hosted, linux]
    timeout-minutes: 720
    steps:
      - uses: actions/checkout@v4
        with:
          # The arms are commits on other branches.
          fetch-depth: 0
          persist-credentials: false
      - name: Measure each arm in turn
        env:
          JOB: ${{ inputs.nightjar-job }}
        # With exec, a cancellation reaches nightjar, which stops the server.
        run: exec nightjar measure "$RUNNER_TEMP/report" <<<"$JOB"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: nightjar-report
          path: ${{ runner.temp }}/report
          overwrite: true
