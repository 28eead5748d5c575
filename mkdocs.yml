site_name: ctrl-envs
strict: true
use_directory_urls: false # so that the site also opens from disk
theme: readthedocs
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__
hooks: [docs/mkdocs_hook.py]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
markdown_extensions: [tables, fenced_code, toc: { permalink: true }]
nav:
  - Home: index.md
  - Start: [tutorial.md, glossary.md, tasks.md]
  - How to:
      [environments.md, curricula.md, agents.md, stable-baselines3.md, benchmarking.md, tuning.md, lesions.md, fitting.md, add-an-agent.md, add-a-task.md]
  - Models: [networks.md, pfc-learned.md, dopamine.md, basal-ganglia.md, rivals.md]
  - Results: [results.md, people.md, replications.md, schroll2012.md, performance.md]
  - Reference:
      [reference/ids.md, reference/settings.md, reference/commands.md, reference/api.md, architecture.md, Changelog: changelog.md]
