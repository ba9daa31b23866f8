package strategy

import "github.com/shoal-cluster/shoal/scheduler/node"

// The sizes below which a copy is not worth avoiding, and above which it cannot matter
// more. They are Kubernetes'.
const (
	smallImage = 23 << 20
	largeImage = 1000 << 20
)

// ImageLocality returns the priority that favours the nodes that have the image, the
// more so the larger it is. The size is scaled by the share of nodes that have it, or
// else the first node to get an image would draw all its containers.
func ImageLocality() Priority { return Priority{Name: "image-locality", Prepare: imageLocality} }

func imageLocality(req *node.Request, field Field) Scorer {
	holders := 0
	for _, n := range field.All {
		if n.HasImage(req.Image) {
			holders++
		}
	}
	size := float64(req.Image.Size) * float64(holders) / float64(len(field.All))
	worth := maxScore * (min(max(size, smallImage), largeImage) - smallImage) / (largeImage - smallImage)
	return func(n *node.Node) float64 {
		if n.HasImage(req.Image) {
			return worth
		}
		return 0
	}
}
