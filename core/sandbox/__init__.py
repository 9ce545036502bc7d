"""Running an agent's commands in a sandbox: back ends, processes and resource limits."""
