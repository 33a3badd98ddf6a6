"""Windows: `ti.GUI` and `ti.ui` note what is drawn in a `Frame`, which `painting` paints and `screens` show."""
