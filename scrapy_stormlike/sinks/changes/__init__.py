"""What changed: new, changed and gone items, by `STORMLIKE_ITEM_KEY`."""
