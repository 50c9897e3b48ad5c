"""One module a protocol: a request and its reply, with no retries and no judgement."""
