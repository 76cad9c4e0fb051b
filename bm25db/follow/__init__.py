"""An application's tables -> documents."""
