use tenon_ec2::Catalog;

const HEADER: &str =
    "name,arch,vcpu,memory_mib,gpus,gpu_manufacturer,gpu_name,max_enis,ipv4_per_eni,on_demand_usd_per_hour";
const ROW: &str = "m5.large,amd64,2,8192,0,,,3,10,0.096";

#[test]
fn spreadsheet_forms_read_as_the_clean_file() {
    let clean = Catalog::parse(&format!("{HEADER}\n{ROW}\n")).unwrap();
    assert_eq!((f64::from(clean.shapes[0].on_demand), clean.shapes[0].details.hypervisor.as_str()), (0.096, "nitro"));
    let forms = [
        format!("\u{feff}{HEADER}\r\n{ROW}\r\n,,,\r\n"),
        format!("Prices, July\n\n{}\n\n{ROW}", HEADER.to_uppercase().replace('_', " ")),
        format!("{HEADER}\n{ROW}").replace(',', ";").replace("0.096", "0,096"),
        format!("{HEADER}\n{ROW}").replace(',', "\t").replace("8192", "8192.0"),
    ];
    for form in forms {
        assert_eq!(Catalog::parse(&form).as_ref(), Ok(&clean), "{form}");
    }
}

#[test]
fn optional_columns_give_zones_and_spot_prices() {
    let catalog =
        Catalog::parse(&format!("{HEADER},zones,spot_usd_per_hour\n{ROW},eu-west-1b eu-west-1a,0.03\n")).unwrap();
    assert_eq!(
        (catalog.zones(), catalog.shapes[0].spot),
        (vec!["eu-west-1a".to_owned(), "eu-west-1b".to_owned()], Some(0.03.into()))
    );
}

#[test]
fn a_bad_row_gives_its_line_and_cause() {
    let other = ROW.replace("m5", "m6");
    let cases = [
        (other.replace("0.096", "0"), "on_demand_usd_per_hour: \"0\" is not a price"),
        (other.replace("0.096", "NaN"), "on_demand_usd_per_hour: \"NaN\" is not a price"),
        (other.replace(",0.096", ""), "on_demand_usd_per_hour is empty"),
        (other.replace("0.096", "0,096"), "the row has 11 cells"),
        (other.replace("8192", "8.192"), "memory_mib: \"8.192\" is not a whole number"),
        (other.replace("amd64", "sparc"), "arch: \"sparc\""),
        (other.replace(",2,", ",0,"), "vcpu must be 1 or more"),
        (ROW.to_owned(), "m5.large is listed twice"),
    ];
    for (row, cause) in cases {
        let error = Catalog::parse(&format!("{HEADER}\r\n{ROW}\r\n\r\n{row}\r\n")).unwrap_err();
        assert!(error.line == 4 && error.cause.starts_with(cause), "{error}");
    }
    assert_eq!(Catalog::parse(&HEADER.replace("vcpu,", "")).unwrap_err().cause, "the header lacks the columns vcpu");
}
