from codegem_jupyter.cli import main

raise SystemExit(main())
