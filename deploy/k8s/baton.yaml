# A sample, to be replaced by an overlay. The poller reads this file too, so keep
# passphrases out of it.
networks:
  - type: evm
    network: sepolia
    chain_id: 11155111
    symbol: ETH
    features: [eip1559]
    rpc_urls: [https://rpc.example.invalid]
    required_confirmations: 2
    average_blocktime_ms: 12000
    status_check_initial_delay_seconds: 4
    status_check_retry_delay_seconds: 2

relayers:
  - id: main
    network: sepolia
    signer_id: main
    policies:
      gas_price_cap: 100000000000

signers:
  - id: main
    type: local
    config:
      path: /etc/baton/keys/key.json
      passphrase: {type: file, value: /etc/baton/keys/passphrase}
