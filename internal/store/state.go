package store

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/shoal-cluster/shoal/internal/store/identity"
)

// state has the rows of every table. Its JSON is the snapshot. Every field is a pointer or a map, so that a copy of
// the struct shares the rows.
type state struct {
	Format      *int         `json:"format" format:"2"`
	Restoration *Restoration `json:"restoration" format:"2"`

	HostPaths   *hostPathRows `json:"hostPaths" format:"2"`
	PassportKey *string       `json:"passportKey" format:"2"`

	Nodes     *nodeRows           `json:"nodes"`
	Tags      *tagRows            `json:"tags"`
	Homes     homeRows            `json:"homes"`
	Builders  map[string]string   `json:"builders"` // node IDs by client
	Managers  map[string]string   `json:"managers"` // names by ID
	Settings  map[string]Settings `json:"settings"` // by node ID
	Removed   map[string]bool     `json:"removed"`  // a set of node IDs
	Tasks     *taskRows           `json:"wards"`
	Seniority map[string]int      `json:"seniority"` // by node ID
	Fabric    *Fabric             `json:"fabric"`
	Access    *accessRows         `json:"access"`
}

func newState() state {
	return state{
		Format: new(1), Restoration: &Restoration{}, HostPaths: &hostPathRows{}, PassportKey: new(""),
		Nodes: newNodeRows(), Tags: newTagRows(), Homes: homeRows{}, Builders: map[string]string{},
		Managers: map[string]string{}, Settings: map[string]Settings{}, Removed: map[string]bool{}, Tasks: newTaskRows(),
		Seniority: map[string]int{}, Fabric: &Fabric{}, Access: &accessRows{Grants: map[string]Grant{}},
	}
}

// decodeState reads a snapshot or a dump. An older one lacks the newer tables, which are then empty.
func decodeState(data []byte) (state, error) {
	s := newState()
	if err := decodeStrictly(data, &s); err != nil {
		return s, err
	}
	for field, table := range reflect.ValueOf(s).Fields() {
		if table.IsNil() {
			return s, fmt.Errorf("its table %s is null", field.Name)
		}
	}
	if s.Access.Grants == nil {
		return s, errors.New("its grants are null")
	}
	return s, nil
}

// command is one change, and its JSON one entry of the log. Exactly one field
// is set. Applying a command twice must do no more than applying it once,
// because a caller that got no answer will try again.
type command struct {
	// RaiseFormat has no format of its own, because it is written while the old one is in force.
	RaiseFormat *int `json:"raiseFormat,omitempty"`

	RegisterNode *Node        `json:"registerNode,omitempty"`
	RemoveNode   *string      `json:"removeNode,omitempty"`
	PutTag       *Tag         `json:"putTag,omitempty"`
	PutHome      *Home        `json:"putHome,omitempty"`
	PutBuilder   *builder     `json:"putBuilder,omitempty"`
	NameManager  *managerName `json:"nameManager,omitempty"`
	PutSettings  *Settings    `json:"putSettings,omitempty"`
	BanNode      *string      `json:"banNode,omitempty"`
	ChangeTasks  *TaskChange  `json:"changeWards,omitempty"`
	PutFabric    *Fabric      `json:"putFabric,omitempty"`
	PutGrant     *Grant       `json:"putGrant,omitempty"`
	RevokeGrant  *string      `json:"revokeGrant,omitempty"`
	PutRotation  *string      `json:"putRotation,omitempty"`
	PutHostPath  *HostPath    `json:"putHostPath,omitempty" format:"2"`

	PutPassportKey *string              `json:"putPassportKey,omitempty" format:"2"`
	PutHomes       *HomesChange         `json:"putHomes,omitempty" format:"2"`
	ForgetBuilders *[]string            `json:"forgetBuilders,omitempty" format:"2"` // by client
	AddSuccession  *identity.Succession `json:"addSuccession,omitempty" format:"2"`
}

// isAboutNodes reports whether a command may change the set of nodes, or their settings.
func (cmd command) isAboutNodes() bool {
	return cmd.RegisterNode != nil || cmd.RemoveNode != nil || cmd.BanNode != nil || cmd.PutSettings != nil
}

// apply makes one change. It runs again at every start, so it must depend on nothing but s and cmd.
func (s state) apply(cmd command) error {
	switch {
	case cmd.RaiseFormat != nil:
		if err := checkFormat(*cmd.RaiseFormat); err != nil {
			return err
		}
		*s.Format = max(*s.Format, *cmd.RaiseFormat)
	case cmd.RegisterNode != nil:
		if !s.Removed[cmd.RegisterNode.ID] {
			s.Nodes.put(s.Nodes.withFreeName(*cmd.RegisterNode))
			s.Seniority[cmd.RegisterNode.ID] = cmp.Or(s.Seniority[cmd.RegisterNode.ID], len(s.Seniority)+1)
		}
	case cmd.RemoveNode != nil:
		s.Nodes.remove(*cmd.RemoveNode)
	case cmd.PutTag != nil:
		s.Tags.put(*cmd.PutTag)
	case cmd.PutHome != nil:
		s.Homes.put(*cmd.PutHome)
	case cmd.PutHomes != nil:
		for _, home := range cmd.PutHomes.Homes {
			s.Homes.put(home)
		}
		for _, task := range cmd.PutHomes.Tasks {
			s.Tasks.put(task)
		}
	case cmd.PutPassportKey != nil:
		*s.PassportKey = cmp.Or(*s.PassportKey, *cmd.PutPassportKey)
	case cmd.PutBuilder != nil:
		s.Builders[cmd.PutBuilder.Client] = cmd.PutBuilder.NodeID
	case cmd.ForgetBuilders != nil:
		for _, client := range *cmd.ForgetBuilders {
			delete(s.Builders, client)
		}
	case cmd.NameManager != nil:
		s.Managers[cmd.NameManager.ID] = cmd.NameManager.Name
	case cmd.PutSettings != nil:
		s.Settings[cmd.PutSettings.NodeID] = *cmd.PutSettings
	case cmd.BanNode != nil:
		s.ban(*cmd.BanNode)
	case cmd.ChangeTasks != nil:
		s.Tasks.apply(*cmd.ChangeTasks)
	case cmd.PutFabric != nil:
		*s.Fabric = *cmd.PutFabric
	case cmd.PutGrant != nil:
		s.Access.Grants[cmd.PutGrant.Serial] = *cmd.PutGrant
	case cmd.RevokeGrant != nil:
		delete(s.Access.Grants, *cmd.RevokeGrant)
	case cmd.PutHostPath != nil:
		s.HostPaths.put(*cmd.PutHostPath)
	case cmd.PutRotation != nil:
		s.Access.Rotation = *cmd.PutRotation
	case cmd.AddSuccession != nil:
		s.Access.addSuccession(*cmd.AddSuccession)
	default:
		return errors.New("unknown command")
	}
	return nil
}

// index is a secondary index of a table. For each key it has the set of the rows that match, by their primary keys.
type index map[string]map[string]bool

func (x index) add(key, row string) {
	if x[key] == nil {
		x[key] = map[string]bool{}
	}
	x[key][row] = true
}

func (x index) remove(key, row string) {
	if delete(x[key], row); len(x[key]) == 0 {
		delete(x, key)
	}
}
