# Has two agents race to mend the tests, and pushes the winner to a branch.
name: Mend the tests
on: workflow_dispatch

permissions:
  contents: write

jobs:
  mend:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Segue and the agents
        env:
          SEGUE_GIT_URL: ${{ vars.SEGUE_GIT_URL }}
        run: |
          cargo install --locked --git "$SEGUE_GIT_URL" segue
          segue agents install claude
          segue agents install codex
      - name: Race, and commit the winner
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          segue race -a claude,codex --trust --deny-rest --timeout 30m --check "make test" \
            --report "$RUNNER_TEMP/report" "Mend the failing tests."
          segue land --trust --branch "mend-$GITHUB_RUN_ID"
      - name: Push the branch
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git push origin "mend-$GITHUB_RUN_ID"
      - name: Show the summary
        if: always()
        run: cat "$RUNNER_TEMP/report/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: segue-report
          path: ${{ runner.temp }}/report
