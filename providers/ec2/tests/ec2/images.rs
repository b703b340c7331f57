use tenon_ec2::images::{Candidate, Variant, choose, parameters};
use tenon_ec2::{EC2NodeClassStatus, shape_labels};

use crate::shape;

#[test]
fn aliases_name_their_public_parameters() {
    let cases = [
        ("al2023@latest", 0, "eks/optimized-ami/1.32/amazon-linux-2023/x86_64/standard/recommended"),
        (
            "al2023@v20260101",
            4,
            "eks/optimized-ami/1.32/amazon-linux-2023/arm64/nvidia/amazon-eks-node-al2023-arm64-nvidia-1.32-v20260101",
        ),
        ("al2@latest", 0, "eks/optimized-ami/1.32/amazon-linux-2/recommended"),
        ("al2@v20250101", 1, "eks/optimized-ami/1.32/amazon-linux-2-arm64/amazon-eks-arm64-node-1.32-v20250101"),
        ("bottlerocket@latest", 0, "bottlerocket/aws-k8s-1.32/x86_64/latest"),
        ("bottlerocket@v1.50.0", 4, "bottlerocket/aws-k8s-1.32-nvidia/arm64/1.50.0"),
    ];
    for (alias, index, path) in cases {
        assert_eq!(parameters(alias, 32).unwrap()[index].0, format!("/aws/service/{path}/image_id"));
    }
    assert!(parameters("al2@latest", 33).is_err() && parameters("windows2025@latest", 34).is_err());
}

#[test]
fn each_machine_gets_the_newest_image_of_its_variant() {
    let image = |id: &str, variant, created, is_deprecated| Candidate {
        id: id.into(),
        name: None,
        arch: "amd64",
        variant,
        created,
        is_deprecated,
    };
    let amis = choose(vec![
        image("new", Variant::Standard, 2, false),
        image("old", Variant::Standard, 1, false),
        image("deprecated", Variant::Standard, 3, true),
        image("nvidia", Variant::Nvidia, 1, true),
        image("neuron", Variant::Neuron, 4, false),
    ]);
    let status = EC2NodeClassStatus { amis, ..Default::default() };
    let fraction = tenon_ec2::Shape { gpus: 0, ..shape("g5.xlarge") };
    let shapes = [shape("m5.large"), shape("g5.xlarge"), fraction, shape("inf1.xlarge"), shape("m6g.large")];
    assert_eq!(
        shapes.map(|shape| status.image_for(&shape_labels(&shape)).map(|image| image.id.as_str())),
        [Some("new"), Some("nvidia"), Some("nvidia"), Some("neuron"), None]
    );
}
