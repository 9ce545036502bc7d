# Copy .env.example to .env, give it the bot token and an agent, then: docker compose up -d
services:
  ralphbot:
    build:
      context: .
      args:
        # The agent programs to install; see docs/install.md.
        AGENT_PACKAGES: ${AGENT_PACKAGES:-}
    env_file: .env
    environment:
      # These win over .env, whose folders are the host's.
      RALPH_HOME: /data
      RALPH_WORKSPACE: /workspace
    volumes:
      - data:/data
      - workspace:/workspace
      # The agent programs' login files.
      - home:/home/ralph
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Stops a fork bomb, which is faster than the bot's own watch.
    pids_limit: 8192
    restart: unless-stopped

volumes:
  data:
  workspace:
  home:
