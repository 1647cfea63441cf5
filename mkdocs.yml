site_name: pyg_ggae
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
nav:
  - Quick start: index.md
  - What you came for:
      - Node embeddings: node_embeddings.md
      - The loss in your own loop: training.md
      - Links and recommendations: links.md
      - Pictures: pictures.md
      - Manifolds and autoencoders: manifolds.md
      - Path lengths: distances.md
  - How to:
      - Your graph: graphs.md
      - Mini-batches and loaders: loaders.md
      - Shipping and updating: shipping.md
      - Large graphs and GPUs: scaling.md
      - Classical methods: classical.md
  - Reference:
      - The method: method.md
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
