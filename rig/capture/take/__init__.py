"""One take, from the manifest that announces it until every device has stopped."""
