site_name: pyg_ggae
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
nav:
  - Quick start: index.md
  - Node embeddings: cosine.md
  - Tutorial: tutorial.md
  - Graphs and lengths: graphs.md
  - The loss: loss.md
  - Recipes: loaders.md
  - embed, and pictures: embed.md
  - Shipping and updating: shipping.md
  - Scaling: scaling.md
  - Autoencoders: autoencoders.md
  - Classical methods: classical.md
  - When it helps, and limits: limits.md
  - Results: benchmarks.md
  - The paper's experiments: paper.md
  - Real data: data.md
  - API: api.md
  - Architecture: architecture.md
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
