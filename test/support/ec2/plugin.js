// Stands in for pulumi-resource-aws, for the resources and functions that the EC2 stacks use.
import { servePlugin } from "../clouds/plugin.js";
import { ec2Client, ssmClient, tagSpecification, valueOf } from "./client.js";

const ec2 = ec2Client(process.env.AWS_ENDPOINT_URL, "plugin");
const ssm = ssmClient(process.env.AWS_ENDPOINT_URL, "plugin");

function found(xml, what) {
  if (!xml) throw new Error(`no matching ${what} found`);
  return xml;
}

const addressesOf = (xml) => ({
  publicIp: valueOf(xml, "ipAddress") ?? "",
  privateIp: valueOf(xml, "privateIpAddress"),
});

const instance = {
  async create(inputs) {
    const { metadataOptions: metadata, rootBlockDevice: root, userData } = inputs;
    const reply = await ec2("RunInstances", {
      ...{ MinCount: 1, MaxCount: 1, ImageId: inputs.ami, InstanceType: inputs.instanceType },
      ...{ SubnetId: inputs.subnetId, SecurityGroupId: inputs.vpcSecurityGroupIds, KeyName: inputs.keyName },
      UserData: userData ? Buffer.from(userData).toString("base64") : inputs.userDataBase64,
      IamInstanceProfile: { Name: inputs.iamInstanceProfile },
      Monitoring: { Enabled: inputs.monitoring },
      MetadataOptions: { HttpTokens: metadata?.httpTokens, HttpEndpoint: metadata?.httpEndpoint },
      BlockDeviceMapping: [
        { DeviceName: "/dev/xvda", Ebs: { Encrypted: root?.encrypted, VolumeSize: root?.volumeSize ?? 8 } },
      ],
      TagSpecification: tagSpecification("instance", inputs.tags),
    });
    return { id: valueOf(found(reply, "subnet or security group"), "instanceId"), ...addressesOf(reply) };
  },
  async read(id) {
    const reply = await ec2("DescribeInstances", { InstanceId: [id] });
    return reply && !reply.includes("<name>terminated<") ? addressesOf(reply) : null;
  },
  delete: (id) => ec2("TerminateInstances", { InstanceId: [id] }),
};

const permissions = (rules) =>
  rules.map(({ protocol, fromPort, toPort, cidrBlocks }) => ({
    ...{ IpProtocol: protocol, FromPort: fromPort, ToPort: toPort },
    IpRanges: cidrBlocks.map((CidrIp) => ({ CidrIp })),
  }));

const securityGroup = {
  async create({ name, description, vpcId, ingress, tags }) {
    const TagSpecification = tagSpecification("security-group", tags);
    const reply = await ec2("CreateSecurityGroup", {
      GroupName: name,
      GroupDescription: description,
      VpcId: vpcId,
      TagSpecification,
    });
    const id = valueOf(reply, "groupId");
    await ec2("AuthorizeSecurityGroupIngress", { GroupId: id, IpPermissions: permissions(ingress) });
    return { id };
  },
  read: async (id) => (await ec2("DescribeSecurityGroups", { GroupId: [id] })) && {},
  delete: (id) => ec2("DeleteSecurityGroup", { GroupId: id }),
};

const eip = {
  async create({ tags }) {
    const reply = await ec2("AllocateAddress", {
      Domain: "vpc",
      TagSpecification: tagSpecification("elastic-ip", tags),
    });
    return { id: valueOf(reply, "allocationId"), publicIp: valueOf(reply, "publicIp") };
  },
  async read(id) {
    const reply = await ec2("DescribeAddresses", { AllocationId: [id] });
    return reply && { instance: valueOf(reply, "instanceId") ?? "" };
  },
  async delete(id) {
    const AssociationId = valueOf((await ec2("DescribeAddresses", { AllocationId: [id] })) ?? "", "associationId");
    if (AssociationId) await ec2("DisassociateAddress", { AssociationId });
    await ec2("ReleaseAddress", { AllocationId: id });
  },
};

await servePlugin({
  resources: {
    "aws:ec2/instance:Instance": instance,
    "aws:ec2/securityGroup:SecurityGroup": securityGroup,
    "aws:ec2/eip:Eip": eip,
  },
  functions: {
    async "aws:ec2/getElasticIp:getElasticIp"({ publicIp }) {
      const reply = found(await ec2("DescribeAddresses", { PublicIp: [publicIp] }), "EC2 EIP");
      return { id: valueOf(reply, "allocationId"), publicIp };
    },
    async "aws:ec2/getSubnet:getSubnet"({ id }) {
      return { id, vpcId: valueOf(found(await ec2("DescribeSubnets", { SubnetId: [id] }), "EC2 Subnet"), "vpcId") };
    },
    async "aws:ssm/getParameter:getParameter"({ name }) {
      return { name, value: (await ssm("GetParameter", { Name: name })).Parameter.Value };
    },
  },
});
