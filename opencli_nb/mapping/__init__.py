"""`oc.map`: one prompt over many rows."""
