# Builds an issue that gets the label "buildbook", and opens a pull request.
#
# 1. Copy this file to .github/workflows/buildbook.yml.
# 2. Add the secret ANTHROPIC_API_KEY, and the variable BUILDBOOK_SOURCE: what pip installs Buildbook from,
#    such as a git URL with a tag.
# 3. Make an environment named "buildbook" with required reviewers. Their approval of the second job is gate 1;
#    without reviewers, every plan is approved unread.
# 4. In the repository's Actions settings, let workflows create pull requests.
# 5. Install what your tests need, at the end of SET_UP.
name: Buildbook

on:
  issues:
    types: [labeled]

permissions: {}

env:
  BUILDBOOK_SOURCE: ${{ vars.BUILDBOOK_SOURCE }}
  SET_UP: |
    sudo apt-get update -q
    sudo apt-get install -qy bubblewrap
    sudo sysctl -e kernel.apparmor_restrict_unprivileged_userns=0
    bwrap --ro-bind / / --unshare-net true
    pipx install --python python3 "$BUILDBOOK_SOURCE"
    # Install what your tests need here. Agents and checks have no network.

jobs:
  plan:
    if: github.event.label.name == 'buildbook'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      digest: ${{ steps.plan.outputs.digest }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Set up
        run: bash -euc "$SET_UP"
      - name: Plan, and stop at gate 1
        id: plan
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TITLE: ${{ github.event.issue.title }}
          BODY: ${{ github.event.issue.body }}
        run: |
          printf '%s\n\n%s\n' "$TITLE" "$BODY" > "$RUNNER_TEMP/goal.txt"
          buildbook run --goal-file "$RUNNER_TEMP/goal.txt" --budget 25 --out "$RUNNER_TEMP/out" || test $? = 3
          echo "digest=$(jq -r .plan_digest "$RUNNER_TEMP/out/result.json")" >> "$GITHUB_OUTPUT"
      - name: Summarise and export
        if: always()
        run: |
          buildbook report --summary >> "$GITHUB_STEP_SUMMARY"
          buildbook export "$RUNNER_TEMP/out/run.zip"
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: buildbook-plan
          path: ${{ runner.temp }}/out

  build:
    needs: plan
    environment: buildbook
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Set up
        run: bash -euc "$SET_UP"
      - uses: actions/download-artifact@v5
        with:
          name: buildbook-plan
          path: ${{ runner.temp }}/in
      - name: Build, and open the pull request
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
          DIGEST: ${{ needs.plan.outputs.digest }}
        run: |
          gh auth setup-git
          buildbook import "$RUNNER_TEMP/in/run.zip"
          buildbook approve --digest "$DIGEST"
          buildbook run --pr --max-time 330 --out "$RUNNER_TEMP/out"
      - name: Summarise and export
        if: always()
        run: |
          buildbook report --summary >> "$GITHUB_STEP_SUMMARY"
          buildbook export "$RUNNER_TEMP/out/run.zip"
      - uses: actions/upload-artifact@v5
        if: always()
        with:
          name: buildbook-result
          path: ${{ runner.temp }}/out
