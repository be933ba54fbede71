name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: nightly

jobs:
  measure:
    if: github.ref == 'refs/heads/main' # other branches stay out of the history
    runs-on: ubuntu-latest
    permissions:
      contents: write
    outputs:
      dashboard: ${{ steps.upload.outcome }}
    steps:
      # It keeps its credentials, with which the history is pushed.
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
      - id: night
        uses: ./
        with:
          mode: nightly
          working-directory: examples/quickstart
      - id: upload
        if: ${{ !cancelled() && steps.night.outputs.dashboard-dir != '' }}
        uses: actions/upload-pages-artifact@7b1f4a764d45c48632c6b24a0339c27f5614fb0b # v4.0.0
        with:
          path: ${{ steps.night.outputs.dashboard-dir }}

  publish:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.dashboard == 'success' }} # on a red night too
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@d6db90164ac5ed86f2b6aed7e0febac5b3c0c03e # v4.0.5
