"""The status store on a search engine, written once over the few operations of an `Index`."""
