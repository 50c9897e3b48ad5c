"""What the JupyterLab extension does inside cells: review, the prompt in a cell, and suggestions."""
