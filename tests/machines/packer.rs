//! Packer judges the template. Its Amazon plugin cannot be had offline, so its null builder stands in.

use crate::guests::repository;
use crate::harness::command;

fn without_block(text: &str, opening: &str, replacement: &str) -> String {
    let (before, rest) = text.split_once(&format!("\n{opening} {{")).unwrap();
    format!("{before}\n{replacement}{}", rest.split_once("\n}").unwrap().1)
}

fn packer(arguments: &[&str]) -> Result<(), String> {
    let home = tempfile::tempdir().unwrap();
    let mut packer = command("packer");
    let output = packer.env("CHECKPOINT_DISABLE", "1").env("HOME", home.path()).args(arguments).output().unwrap();
    output
        .status
        .success()
        .then_some(())
        .ok_or(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn the_template_is_valid_for_each_runtime_that_has_a_script() {
    let (template, copy) =
        (repository("deploy/runtimes/image.pkr.hcl"), tempfile::NamedTempFile::with_suffix(".pkr.hcl").unwrap());
    packer(&["fmt", "-check", "-diff", template.to_str().unwrap()]).unwrap();
    packer(&["validate", "-syntax-only", template.to_str().unwrap()]).unwrap();

    let text = without_block(&std::fs::read_to_string(&template).unwrap(), "packer", "");
    let text =
        without_block(&text, r#"source "amazon-ebs" "node""#, r#"source "null" "node" { communicator = "none" }"#);
    let text = text.replace("amazon-ebs", "null").replace("${path.root}", template.parent().unwrap().to_str().unwrap());
    std::fs::write(&copy, text).unwrap();
    let validate = |runtime: &str| {
        let runtime = format!("-var=runtime={runtime}");
        packer(&[
            "validate",
            &runtime,
            "-var=url=u",
            "-var=checksum=c",
            "-var=source_ami=a",
            copy.path().to_str().unwrap(),
        ])
    };
    assert_eq!(["sysbox", "gvisor", "kata"].map(validate), [Ok(()), Ok(()), Ok(())]);
    assert!(validate("youki").unwrap_err().contains("youki.sh"));
}
