package oz

import (
	"encoding/json"
	"math/big"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/batonrelay/baton/internal/config"
	"github.com/batonrelay/baton/pkg/batonv1"
)

// RelayerResponse is a relayer. Of a pool, it shows the first key.
type RelayerResponse struct {
	ID             string          `json:"id"`
	Name           string          `json:"name"`
	Network        string          `json:"network"`
	NetworkType    string          `json:"network_type"`
	Address        string          `json:"address,omitempty"`
	SignerID       string          `json:"signer_id"`
	NotificationID string          `json:"notification_id,omitempty"`
	Paused         bool            `json:"paused"`
	SystemDisabled bool            `json:"system_disabled"` // Baton never disables a relayer
	Policies       *PolicyResponse `json:"policies,omitempty"`
}

// PolicyResponse is the policies that both relayers have.
type PolicyResponse struct {
	GasPriceCap        *big.Int         `json:"gas_price_cap,omitempty"`
	MinBalance         *big.Int         `json:"min_balance"`
	WhitelistReceivers []common.Address `json:"whitelist_receivers,omitempty"`
	EIP1559Pricing     bool             `json:"eip1559_pricing"`
	GasLimitEstimation bool             `json:"gas_limit_estimation"`
}

// Relayer translates a relayer, with what only its configuration tells.
func Relayer(r *batonv1.Relayer, configured config.Relayer) RelayerResponse {
	shown := RelayerResponse{ID: r.Id, Name: r.Name, Network: r.Network, NetworkType: r.NetworkType, Address: r.Address, Paused: r.Paused}
	if p := configured.Policies; len(r.Keys) > 0 {
		shown.SignerID, shown.Policies = r.Keys[0].SignerId, &PolicyResponse{
			GasPriceCap: p.GasPriceCap, MinBalance: p.MinBalance, WhitelistReceivers: p.WhitelistReceivers,
			EIP1559Pricing: p.EIP1559Pricing, GasLimitEstimation: p.GasLimitEstimation,
		}
	}
	if configured.Notification != nil {
		shown.NotificationID = configured.Notification.ID
	}
	return shown
}

// BalanceResponse has the balance as a JSON number, with every digit.
type BalanceResponse struct {
	Balance json.Number `json:"balance"`
	Unit    string      `json:"unit"`
}

// Balance takes a relayer whose chain was read.
func Balance(r *batonv1.Relayer) BalanceResponse {
	return BalanceResponse{Balance: json.Number(r.Balance), Unit: "wei"}
}

// StatusResponse has the balance and the chain's nonce as decimal strings.
type StatusResponse struct {
	NetworkType    string     `json:"network_type"`
	Balance        string     `json:"balance"`
	Nonce          string     `json:"nonce"`
	Pending        uint64     `json:"pending_transactions_count"`
	LastConfirmed  *time.Time `json:"last_confirmed_transaction_timestamp"`
	Paused         bool       `json:"paused"`
	SystemDisabled bool       `json:"system_disabled"`
}

// Status takes a relayer whose chain was read, and its newest confirmed transaction or nil.
func Status(r *batonv1.Relayer, confirmed *batonv1.Transaction) StatusResponse {
	return StatusResponse{
		NetworkType: r.NetworkType, Balance: r.Balance, Nonce: strconv.FormatUint(r.Keys[0].GetChainNonce(), 10),
		Pending: r.Queued + r.InFlight, LastConfirmed: timeOrNull(confirmed.GetFinishedAt()), Paused: r.Paused,
	}
}
