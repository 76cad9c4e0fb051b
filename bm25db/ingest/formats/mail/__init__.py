"""Messages, mailboxes and attachments."""
