-- Run once, as the database is made. agentflow gets a plain owner, and the superuser is left no way in by network.
\getenv password POSTGRES_PASSWORD
CREATE ROLE agentflow LOGIN PASSWORD :'password';
CREATE DATABASE agentflow OWNER agentflow;
\connect agentflow
CREATE EXTENSION vector;
ALTER ROLE CURRENT_USER PASSWORD NULL;
