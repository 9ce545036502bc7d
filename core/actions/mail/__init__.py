"""Reading, sorting and writing mail, over IMAP and SMTP."""
