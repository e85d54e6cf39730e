// The types that the EC2 stacks use, by Pulumi's names and Terraform's.
import { writeFileSync } from "node:fs";
import { startTerraformProvider } from "./terraform.js";

export const RESOURCES = {
  "aws:ec2/eip:Eip": "aws_eip",
  "aws:ec2/instance:Instance": "aws_instance",
  "aws:ec2/securityGroup:SecurityGroup": "aws_security_group",
  "aws:lb/listener:Listener": "aws_lb_listener",
  "aws:lb/loadBalancer:LoadBalancer": "aws_lb",
};
export const FUNCTIONS = {
  "aws:ec2/getElasticIp:getElasticIp": "aws_eip",
  "aws:ec2/getInstanceTypeOfferings:getInstanceTypeOfferings": "aws_ec2_instance_type_offerings",
  "aws:ec2/getSubnet:getSubnet": "aws_subnet",
  "aws:ec2/getSubnets:getSubnets": "aws_subnets",
  "aws:lb/getLoadBalancer:getLoadBalancer": "aws_lb",
  "aws:ssm/getParameter:getParameter": "aws_ssm_parameter",
};

/** The provider takes some ten seconds to list them, so it is asked once, and each plugin reads the file. */
export async function writeSchemas(binary, file) {
  const terraform = startTerraformProvider(binary);
  const schemas = await terraform.schemas(Object.values(RESOURCES), Object.values(FUNCTIONS)).finally(terraform.stop);
  writeFileSync(file, JSON.stringify(schemas));
}
