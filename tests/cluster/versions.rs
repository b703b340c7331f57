//! What depends on the release of Kubernetes. `make test-versions` runs these on several.

mod smoke {
    use crate::fixtures::*;
    use crate::harness::Sandbox;

    async fn minor(sandbox: &Sandbox) -> u32 {
        sandbox.client.apiserver_version().await.unwrap().minor.trim_end_matches('+').parse().unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn only_an_unsupported_release_gets_a_warning_and_it_still_gets_nodes() {
        let sandbox = Sandbox::start().await;
        sandbox.apply(&[class(), pool("default"), deployment("web", 1, "1")]);
        sandbox.running("web", 1).await;
        let minor = minor(&sandbox).await;
        let warning = format!("supports Kubernetes 1.30 to 1.34, and the cluster runs 1.{minor}");
        assert_eq!(sandbox.log().contains(&warning), !(30..=34).contains(&minor));
    }
}
