"""What the tests share: engines with set habits, clients, a browser, and makers of sample files."""
