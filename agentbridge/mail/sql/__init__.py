"""All of mail's SQL. Each public function is a job for `Database.run`."""
